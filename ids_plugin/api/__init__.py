"""What notebooks and other programs call. Import its names from `ids_plugin` itself."""
