"""`Translator`, and all the engines behind it. Translating with an export imports neither torch nor fairseq."""
