"""The façade: it checks input, gives the compiled fit rows and threads, and builds results."""
