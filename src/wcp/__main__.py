from wcp.cli import main

main()
