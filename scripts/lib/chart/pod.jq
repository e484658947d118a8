# What a kubelet would make of a pod. Takes a list of the namespace's objects, $name and $ip.

def object($kind; $name):
  first(.items[] | select(.kind == $kind and .metadata.name == $name)) // error("there is no \($kind) \($name)");
def secret($name): object("Secret"; $name).data | map_values(@base64d);
def config_map($name): object("ConfigMap"; $name).data;
def key($ref): .[$ref.key] // if $ref.optional then empty else error("there is no key \($ref.key)") end;

. as $all
| object("Pod"; $name).spec as $pod
| $pod.containers[0] as $container
| if $container.command or $pod.initContainers then error("only the image's own entry point can be run") end
| {
    args: $container.args,
    port: $container.ports[0].containerPort,
    probes: [$container | .startupProbe, .livenessProbe, .readinessProbe | .httpGet.path],
    user: $pod.securityContext.runAsUser,
    group: $pod.securityContext.runAsGroup,
    env: [
      ($container.envFrom[]? as $from
        | if $from.secretRef then secret($from.secretRef.name) else config_map($from.configMapRef.name) end
        | to_entries[] | "\($from.prefix // "")\(.key)=\(.value)"),
      ($container.env[] | .valueFrom as $from | "\(.name)=" + (
        if $from == null then .value // ""
        elif $from.secretKeyRef then $all | secret($from.secretKeyRef.name) | key($from.secretKeyRef)
        elif $from.fieldRef.fieldPath == "status.podIP" then $ip
        else error("cannot work out \(.name)") end))
    ],
    mounts: [
      $container.volumeMounts | sort_by(.mountPath)[] | . as $mount
      | ($pod.volumes[] | select(.name == $mount.name)) as $volume
      | {path: .mountPath} + (
        if $volume.emptyDir then {folder: "empty/\($name)/\(.name)"}
        elif $volume.persistentVolumeClaim then {folder: "claims/\($volume.persistentVolumeClaim.claimName)"}
        elif .subPath and $volume.configMap then
          {mode: $volume.configMap.defaultMode, text: ($all | config_map($volume.configMap.name) | key({key: $mount.subPath}))}
        elif .subPath and $volume.secret then
          ([$volume.secret.items[] | select(.path == $mount.subPath)][0] | {key}) as $item
          | {mode: $volume.secret.defaultMode, text: ($all | secret($volume.secret.secretName) | key($item))}
        elif $volume.secret.items then
          ($all | secret($volume.secret.secretName)) as $data
          | {mode: $volume.secret.defaultMode, files: ($volume.secret.items | map(. as $item | {(.path): ($data | key($item))}) | add)}
        else error("cannot mount \(.name)") end)
    ]
  }
