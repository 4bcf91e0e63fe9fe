"""`laddernmt benchmark`. A timed system imports only what it needs, so this file imports nothing."""
