format: 1
model: model.onnx
board: pynq-z2
input:
  pixels: gray
  divide_by: 255
  mean: 0.286
  std: 0.353
calibration: calibration.npz
evaluation: test.npz
