#include "drivers/driver.hpp"

primlet::perf::driver primlet::perf::scatter_driver() { return gather_driver(); } // TODO
