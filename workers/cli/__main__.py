from sketchwood.workers.cli.main import main

main()
