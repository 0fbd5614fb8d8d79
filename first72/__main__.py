from first72.cli.main import main

main()
