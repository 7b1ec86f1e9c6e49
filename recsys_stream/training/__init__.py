"""The whole training run, its examples, and the engines that it runs on."""
