"""The one road from a call to a kernel, which the functions, ACL's operators and Arm NN all take."""
