"""An HTTP server with LibreTranslate's API, over `Translator` alone. It needs the `serve` extra, and no torch."""
