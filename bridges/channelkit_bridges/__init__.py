"""The bridges that come with channelkit, with one package for each, and the modules that several of them share.

A bridge is a plug-in that connects one service, such as Telegram. These use only the public API of `channelkit`, as a
third party's bridge would.
"""
