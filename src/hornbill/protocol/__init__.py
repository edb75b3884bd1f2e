"""Wire formats to and from arrays. Nothing here knows of a model or a transport."""
