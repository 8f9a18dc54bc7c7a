"""Constants as logic: a network or a layer as a netlist, and binary layers at one bit to a value.

netlist.py  the signals, their ranges, their depth and their cost
sharing.py  sums of constant multiples as shifts and adds that share their terms
layout.py   a quantized model as a netlist
layer.py    one convolution as a netlist, among the options of the search
binary.py   a quantized model with its values of -1 and +1 in one bit each
"""
