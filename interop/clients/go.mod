module snapgate/interop/clients

go 1.19
