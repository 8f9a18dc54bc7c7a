format: 1
model: resnet18.onnx # written by prepare.py, as is the calibration folder
board: kv260
clock_mhz: 250
budget: {dsp: 1150}
input:
  pixels: nv12
  trained_on: rgb
  divide_by: 255
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  fit: crop
calibration: calibration
