name: clipped
