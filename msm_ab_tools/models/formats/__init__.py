"""Other tools' ways of saving an adapter, one module for each."""
