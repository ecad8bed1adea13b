"""Programs that measure and stress channelkit. They are for its developers, and are not part of the wheel."""
