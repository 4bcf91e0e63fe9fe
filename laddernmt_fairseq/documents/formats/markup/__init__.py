"""What HTML, XML and XLIFF share. Each cuts its source into items, and writes it again with only its prose replaced."""
