"""What requests and replies are made of: options, specs, results, quotes and errors."""
