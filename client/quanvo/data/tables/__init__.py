"""Series from text files and workbooks."""
