// One of each primitive, with the tensors for any number of rows up to a limit.
#pragma once

#include "support/support.hpp"

#include <functional>
#include <set>

namespace primlet::test {

class every_primitive {
public:
    static constexpr std::int64_t most_rows = 300;
    static constexpr std::int64_t width = 256;

    /// Read only, so threads may share it.
    struct inputs {
        host_tensor x = uniform({f32, {most_rows, width}}, 1);
        host_tensor weights = uniform({f32, {width, width}}, 2);
        host_tensor scales = uniform({f32, {width / 32, width}}, 3);
        host_tensor codes = uniform({s4, {width, width}}, 4, -8, 7);
        host_tensor mask = uniform({u8, {most_rows, width}}, 5, 0, 1.5);
        host_tensor places = uniform({s32, {most_rows}}, 6, 0, most_rows - 2);
        host_tensor choices = uniform({s32, {most_rows, 2}}, 7, -1, 1);
    };

    /// Every step writes here.
    struct outputs {
        std::vector<float> values = std::vector<float>(most_rows * width);
    };

    every_primitive(stream& on, const inputs& given);

    /// Executes each, and returns a hash of all that they wrote. It allocates nothing itself.
    std::size_t execute(stream& on, std::int64_t rows, outputs& results) const;

private:
    struct views;

    /// `bind` gives the primitive's arguments from the views of one call.
    template <class Op, class Bind>
    void add_step(const basic_primitive<Op>& primitive, const Bind& bind);

    void add_attention_steps(stream& on);
    void add_image_steps(stream& on);
    void add_expert_steps(stream& on);

    const inputs& given_;
    std::vector<std::function<void(stream&, const views&)>> steps_;
    std::set<primlet_op> operations_;
};

} // namespace primlet::test
