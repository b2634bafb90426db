# Builds $(OUT)/libcuda.so: the kernels for the host, behind a stand-in for the CUDA driver. The tests run this.
KERNELS := ../../kernels
OBJECTS := $(patsubst %,$(OUT)/%.o,$(notdir $(wildcard $(KERNELS)/*.cu *.cpp)))
HEADERS := $(wildcard $(KERNELS)/*.h $(KERNELS)/*.cuh) cuda.h
FLAGS := -std=c++17 -O2 -fPIC -fno-strict-aliasing -fno-semantic-interposition

$(OUT)/libcuda.so: $(OBJECTS)
	$(CXX) -shared -Wl,-soname,libcuda.so $^ -ldl -o $@

$(OUT)/%.cu.o: $(KERNELS)/%.cu $(HEADERS)
	$(CXX) $(FLAGS) -include cuda.h -x c++ -c $< -o $@

$(OUT)/%.cpp.o: %.cpp cuda.h
	$(CXX) $(FLAGS) -c $< -o $@
