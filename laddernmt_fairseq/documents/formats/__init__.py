"""One module for each kind of file. Each gives up its texts and takes the translations back: see document.py."""
