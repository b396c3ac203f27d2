// IoU of rotated boxes on the device, whose kernels iou3d shares.
#include "../common/rotated_pairs.cuh"
