from trtq.cli.main import main

main()
