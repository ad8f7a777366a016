from tailfocus.cli import main

main()
