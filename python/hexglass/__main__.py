from hexglass.cli import main

main()
