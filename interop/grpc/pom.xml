<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>snapgate</groupId>
    <artifactId>parent</artifactId>
    <version>0.1.0</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>
  <artifactId>grpc</artifactId>
  <description>Put before the counter on a class path, it makes it speak gRPC, as Nacos does.</description>

  <properties>
    <jraft.version>1.3.15.bugfix</jraft.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.alipay.sofa</groupId>
      <artifactId>rpc-grpc-impl</artifactId>
      <version>${jraft.version}</version>
    </dependency>
  </dependencies>
</project>
