from imagepatch.cli.main import main

main()
