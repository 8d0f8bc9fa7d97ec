"""The search for curves, products and categories that `auto` asks for."""
