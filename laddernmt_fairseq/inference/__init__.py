"""`Translator`, and all the engines behind it. Only the torch engine imports torch and fairseq."""
