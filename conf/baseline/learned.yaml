name: learned
