// TEMPORARY: weak definitions, so that the build links until each driver exists.
#include "drivers/driver.hpp"
#define PENDING(name) namespace primlet::perf { [[gnu::weak]] driver name##_driver() { return rope_driver(); } }
PENDING(convolution) PENDING(transposed_convolution) PENDING(pooling) PENDING(resampling) PENDING(group_norm)
