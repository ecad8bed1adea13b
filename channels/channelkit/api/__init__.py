"""What `import channelkit` gives: all that a bridge is written against."""
