// Once the interpreter is exiting, Python before 3.14 ends any other thread that asks for the GIL, by unwinding its
// stack. Our destructors would then touch objects without the GIL, and nanobind would abort the process. So such a
// thread sleeps until the process is gone, as it does from 3.14 on.
#pragma once

#include <nanobind/nanobind.h>

#include <cxxabi.h>
#include <unistd.h>

namespace primlet::python {

/// For an action that may give up the GIL and take it again.
template <class Action>
auto unless_exiting(Action action) {
    try {
        return action();
    } catch (const abi::__forced_unwind&) {
        for (;;)
            pause();
    }
}

/// Lets other threads run for a scope.
class gil_release {
public:
    gil_release() : state_(PyEval_SaveThread()) {}
    gil_release(const gil_release&) = delete;
    gil_release& operator=(const gil_release&) = delete;
    ~gil_release() {
        unless_exiting([this] { PyEval_RestoreThread(state_); });
    }

private:
    PyThreadState* state_;
};

} // namespace primlet::python
