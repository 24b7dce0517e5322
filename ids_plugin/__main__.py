from ids_plugin.cli import main

main()
