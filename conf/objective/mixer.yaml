name: mixer
