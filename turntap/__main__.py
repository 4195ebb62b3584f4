from turntap.cli import main

main()
