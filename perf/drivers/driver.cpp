#include "drivers/driver.hpp"

namespace primlet::perf {

const std::vector<driver>& drivers() {
    static const std::vector<driver> all{matmul_driver(), masked_select_driver()};
    return all;
}

void problem::validate() const {
    static const engine cpu; // Every engine has the same rules for shapes.
    try {
        create(cpu);
    } catch (const error& failure) {
        if (failure.status() == status::invalid_argument)
            refuse(failure.what());
    }
}

oracle::layout layout_of(const char* name, data_type type, const dims& shape, const std::string& tag,
                         const dims& strides) {
    if (strides.empty())
        return {type, shape, oracle::dense_strides(shape, read_tag(tag, shape.size()))};
    if (strides.size() != shape.size())
        refuse("--strides gives ", strides.size(), " for ", name, ", expected ", shape.size());
    return {type, shape, strides};
}

} // namespace primlet::perf
