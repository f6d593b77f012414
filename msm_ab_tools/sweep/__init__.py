"""`msmab run`: planning a study, and storing its cells so that it can be resumed."""
