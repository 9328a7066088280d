/* NNAPI's device list, with the signatures of NeuralNetworks.h. Built with TYPES="2, 4", say. */
#include <stdint.h>

enum { NO_ERROR = 0, UNEXPECTED_NULL = 3, BAD_DATA = 4 };
static const int32_t types[] = {TYPES};

#ifndef ANDROID_9
int ANeuralNetworks_getDeviceCount(uint32_t* count) {
  *count = sizeof types / sizeof *types;
  return NO_ERROR;
}

int ANeuralNetworks_getDevice(uint32_t index, const int32_t** device) {
  if (index >= sizeof types / sizeof *types) return BAD_DATA;
  *device = types + index;
  return NO_ERROR;
}

/* A negative type stands for a driver that fails. */
int ANeuralNetworksDevice_getType(const int32_t* device, int32_t* type) {
  if (!device) return UNEXPECTED_NULL;
  *type = *device;
  return *type < 0 ? BAD_DATA : NO_ERROR;
}
#endif
