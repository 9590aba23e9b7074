"""Speed and accuracy beside other tools. Run them with `make bench` on an idle machine."""
