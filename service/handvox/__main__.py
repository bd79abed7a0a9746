from handvox.cli.main import main

main()
