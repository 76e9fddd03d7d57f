"""Statistics on plain numbers. docs/verdict-method.md gives the method and its error rates."""
