"""Tables, figures and the HTML report, made from the files of finished runs."""
