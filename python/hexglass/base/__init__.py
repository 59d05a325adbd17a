"""Files, processes and the plugin's library: nothing here knows about models."""
