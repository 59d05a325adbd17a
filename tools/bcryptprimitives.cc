// Python's modules that are written in Rust need this DLL of Windows, which Wine 8 lacks.
#include <windows.h>

extern "C" BOOLEAN NTAPI SystemFunction036(void* buffer, ULONG size);

extern "C" __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* buffer, SIZE_T size) {
  return SystemFunction036(buffer, size);
}
