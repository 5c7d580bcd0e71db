NVCC ?= nvcc
ARCH ?= native

matmul: matmul.cu matmul.cuh
	$(NVCC) -O2 -arch=$(ARCH) matmul.cu -o $@
