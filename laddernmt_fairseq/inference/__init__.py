"""`Translator`, and the engines that run exports. Nothing here imports torch or fairseq."""
