from turntap.cli.app import main

main()
