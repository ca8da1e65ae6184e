"""The sample plant that `stockpost demo` opens on."""
