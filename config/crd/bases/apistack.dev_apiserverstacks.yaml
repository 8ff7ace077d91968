---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: apiserverstacks.apistack.dev
spec:
  group: apistack.dev
  names:
    kind: ApiServerStack
    listKind: ApiServerStackList
    plural: apiserverstacks
    shortNames:
    - stack
    - stacks
    singular: apiserverstack
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.endpoint
      name: Endpoint
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ApiServerStack is a Kubernetes API server with its controller
          manager, storage and credentials.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: spec is the server that is wanted. An empty spec is a working
              server.
            properties:
              admission:
                description: admission chooses, orders and configures admission plugins.
                properties:
                  config:
                    additionalProperties:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    description: config holds each plugin's own configuration, under
                      the plugin's name.
                    maxProperties: 128
                    type: object
                  disable:
                    description: disable names default plugins that are not to run.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  enable:
                    description: enable names plugins to run besides Kubernetes' default
                      ones and NodeRestriction.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  files:
                    description: files are the files that config may name. Any other
                      path is refused.
                    items:
                      description: AdmissionFile makes a Secret's key a file that
                        plugin configuration can name.
                      properties:
                        key:
                          description: key is the key within the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: name is the name of the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                        path:
                          description: path is what plugin configuration calls the
                            file.
                          maxLength: 200
                          minLength: 1
                          type: string
                      required:
                      - key
                      - name
                      - path
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  order:
                    description: |-
                      order lists enabled plugins in the order wanted. "*" stands for all the others, in Kubernetes' order, and is
                      implied at the end. ResourceQuota stays last unless named. Whatever the order, every mutating
                      step runs before every validating one.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              audit:
                description: audit turns the audit log on. It goes to standard output,
                  and to the webhook if there is one.
                properties:
                  policy:
                    description: policy says what is recorded.
                    properties:
                      omitManagedFields:
                        description: omitManagedFields leaves managed fields out of
                          recorded bodies, unless a rule says otherwise.
                        type: boolean
                      omitStages:
                        description: omitStages are the stages for which no event
                          is made.
                        items:
                          description: Stage defines the stages in request handling
                            that audit events may be generated.
                          type: string
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: atomic
                      rules:
                        description: rules set the level of detail; the first that
                          matches a request decides.
                        items:
                          description: |-
                            PolicyRule maps requests based off metadata to an audit Level.
                            Requests must match the rules of every field (an intersection of rules).
                          properties:
                            level:
                              description: The Level that requests matching this rule
                                are recorded at.
                              type: string
                            namespaces:
                              description: |-
                                Namespaces that this rule matches.
                                The empty string "" matches non-namespaced resources.
                                An empty list implies every namespace.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            nonResourceURLs:
                              description: |-
                                NonResourceURLs is a set of URL paths that should be audited.
                                `*`s are allowed, but only as the full, final step in the path.
                                Examples:
                                - `/metrics` - Log requests for apiserver metrics
                                - `/healthz*` - Log all health checks
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            omitManagedFields:
                              description: |-
                                OmitManagedFields indicates whether to omit the managed fields of the request
                                and response bodies from being written to the API audit log.
                                - a value of 'true' will drop the managed fields from the API audit log
                                - a value of 'false' indicates that the managed fileds should be included
                                  in the API audit log
                                Note that the value, if specified, in this rule will override the global default
                                If a value is not specified then the global default specified in
                                Policy.OmitManagedFields will stand.
                              type: boolean
                            omitStages:
                              description: |-
                                OmitStages is a list of stages for which no events are created. Note that this can also
                                be specified policy wide in which case the union of both are omitted.
                                An empty list means no restrictions will apply.
                              items:
                                description: Stage defines the stages in request handling
                                  that audit events may be generated.
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            resources:
                              description: Resources that this rule matches. An empty
                                list implies all kinds in all API groups.
                              items:
                                description: GroupResources represents resource kinds
                                  in an API group.
                                properties:
                                  group:
                                    description: |-
                                      Group is the name of the API group that contains the resources.
                                      The empty string represents the core API group.
                                      `*` matches all groups
                                    type: string
                                  resourceNames:
                                    description: |-
                                      ResourceNames is a list of resource instance names that the policy matches.
                                      Using this field requires Resources to be specified.
                                      An empty list implies that every instance of the resource is matched.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  resources:
                                    description: |-
                                      Resources is a list of resources this rule applies to.

                                      For example:
                                      - `pods` matches pods.
                                      - `pods/log` matches the log subresource of pods.
                                      - `*` matches all resources and their subresources.
                                      - `pods/*` matches all subresources of pods.
                                      - `*/scale` matches all scale subresources.

                                      If wildcard is present, the validation rule will ensure resources do not
                                      overlap with each other.

                                      An empty list implies all resources and subresources in this API groups apply.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            userGroups:
                              description: |-
                                The user groups this rule applies to. A user is considered matching
                                if it is a member of any of the UserGroups.
                                An empty list implies every user group.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            users:
                              description: |-
                                The users (by authenticated user name) this rule applies to.
                                An empty list implies every user.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                            verbs:
                              description: |-
                                The verbs that match this rule.
                                An empty list implies every verb.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - level
                          type: object
                        maxItems: 256
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - rules
                    type: object
                  webhook:
                    description: webhook receives the events too.
                    properties:
                      kubeconfig:
                        description: 'kubeconfig says how to reach the service. It
                          may hold inline data only: no file path, exec or auth provider.'
                        properties:
                          key:
                            description: key is the key within the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: name is the name of the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - kubeconfig
                    type: object
                required:
                - policy
                type: object
              authentication:
                description: authentication says how callers prove who they are.
                properties:
                  anonymous:
                    description: |-
                      anonymous says which requests may come without credentials: HealthOnly (the default) admits /healthz, /livez
                      and /readyz, Disabled none, and Enabled all. The stack's probes work under all three.
                    enum:
                    - HealthOnly
                    - Disabled
                    - Enabled
                    type: string
                  bootstrapTokens:
                    description: bootstrapTokens accepts bootstrap tokens, which are
                      Secrets in the stack's kube-system namespace.
                    type: boolean
                  clientCAs:
                    description: clientCAs are PEM bundles of further CAs whose client
                      certificates are accepted.
                    items:
                      description: SecretKeyRef names one key of a Secret in the stack's
                        namespace.
                      properties:
                        key:
                          description: key is the key within the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: name is the name of the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  jwt:
                    description: |-
                      jwt accepts tokens of OpenID Connect issuers. Each entry is one of the jwt list in Kubernetes'
                      AuthenticationConfiguration.
                    items:
                      description: JWTAuthenticator provides the configuration for
                        a single JWT authenticator.
                      properties:
                        claimMappings:
                          description: claimMappings points claims of a token to be
                            treated as user attributes.
                          properties:
                            extra:
                              description: |-
                                extra represents an option for the extra attribute.
                                expression must produce a string or string array value.
                                If the value is empty, the extra mapping will not be present.

                                hard-coded extra key/value
                                - key: "foo"
                                  valueExpression: "'bar'"
                                This will result in an extra attribute - foo: ["bar"]

                                hard-coded key, value copying claim value
                                - key: "foo"
                                  valueExpression: "claims.some_claim"
                                This will result in an extra attribute - foo: [value of some_claim]

                                hard-coded key, value derived from claim value
                                - key: "admin"
                                  valueExpression: '(has(claims.is_admin) && claims.is_admin) ? "true":""'
                                This will result in:
                                 - if is_admin claim is present and true, extra attribute - admin: ["true"]
                                 - if is_admin claim is present and false or is_admin claim is not present, no extra attribute will be added
                              items:
                                description: ExtraMapping provides the configuration
                                  for a single extra mapping.
                                properties:
                                  key:
                                    description: |-
                                      key is a string to use as the extra attribute key.
                                      key must be a domain-prefix path (e.g. example.org/foo). All characters before the first "/" must be a valid
                                      subdomain as defined by RFC 1123. All characters trailing the first "/" must
                                      be valid HTTP Path characters as defined by RFC 3986.
                                      key must be lowercase.
                                      Required to be unique.
                                    type: string
                                  valueExpression:
                                    description: |-
                                      valueExpression is a CEL expression to extract extra attribute value.
                                      valueExpression must produce a string or string array value.
                                      "", [], and null values are treated as the extra mapping not being present.
                                      Empty string values contained within a string array are filtered out.

                                      CEL expressions have access to the contents of the token claims, organized into CEL variable:
                                      - 'claims' is a map of claim names to claim values.
                                        For example, a variable named 'sub' can be accessed as 'claims.sub'.
                                        Nested claims can be accessed using dot notation, e.g. 'claims.foo.bar'.

                                      Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/
                                    type: string
                                required:
                                - key
                                - valueExpression
                                type: object
                              type: array
                            groups:
                              description: |-
                                groups represents an option for the groups attribute.
                                The claim's value must be a string or string array claim.
                                If groups.claim is set, the prefix must be specified (and can be the empty string).
                                If groups.expression is set, the expression must produce a string or string array value.
                                 "", [], and null values are treated as the group mapping not being present.
                              properties:
                                claim:
                                  description: |-
                                    claim is the JWT claim to use.
                                    Mutually exclusive with expression.
                                  type: string
                                expression:
                                  description: |-
                                    expression represents the expression which will be evaluated by CEL.

                                    CEL expressions have access to the contents of the token claims, organized into CEL variable:
                                    - 'claims' is a map of claim names to claim values.
                                      For example, a variable named 'sub' can be accessed as 'claims.sub'.
                                      Nested claims can be accessed using dot notation, e.g. 'claims.foo.bar'.

                                    Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/

                                    Mutually exclusive with claim and prefix.
                                  type: string
                                prefix:
                                  description: |-
                                    prefix is prepended to claim's value to prevent clashes with existing names.
                                    prefix needs to be set if claim is set and can be the empty string.
                                    Mutually exclusive with expression.
                                  type: string
                              type: object
                            uid:
                              description: |-
                                uid represents an option for the uid attribute.
                                Claim must be a singular string claim.
                                If uid.expression is set, the expression must produce a string value.
                              properties:
                                claim:
                                  description: |-
                                    claim is the JWT claim to use.
                                    Either claim or expression must be set.
                                    Mutually exclusive with expression.
                                  type: string
                                expression:
                                  description: |-
                                    expression represents the expression which will be evaluated by CEL.

                                    CEL expressions have access to the contents of the token claims, organized into CEL variable:
                                    - 'claims' is a map of claim names to claim values.
                                      For example, a variable named 'sub' can be accessed as 'claims.sub'.
                                      Nested claims can be accessed using dot notation, e.g. 'claims.foo.bar'.

                                    Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/

                                    Mutually exclusive with claim.
                                  type: string
                              type: object
                            username:
                              description: |-
                                username represents an option for the username attribute.
                                The claim's value must be a singular string.
                                Same as the --oidc-username-claim and --oidc-username-prefix flags.
                                If username.expression is set, the expression must produce a string value.
                                If username.expression uses 'claims.email', then 'claims.email_verified' must be used in
                                username.expression or extra[*].valueExpression or claimValidationRules[*].expression.
                                An example claim validation rule expression that matches the validation automatically
                                applied when username.claim is set to 'email' is 'claims.?email_verified.orValue(true) == true'. By explicitly comparing
                                the value to true, we let type-checking see the result will be a boolean, and to make sure a non-boolean email_verified
                                claim will be caught at runtime.

                                In the flag based approach, the --oidc-username-claim and --oidc-username-prefix are optional. If --oidc-username-claim is not set,
                                the default value is "sub". For the authentication config, there is no defaulting for claim or prefix. The claim and prefix must be set explicitly.
                                For claim, if --oidc-username-claim was not set with legacy flag approach, configure username.claim="sub" in the authentication config.
                                For prefix:
                                    (1) --oidc-username-prefix="-", no prefix was added to the username. For the same behavior using authentication config,
                                        set username.prefix=""
                                    (2) --oidc-username-prefix="" and  --oidc-username-claim != "email", prefix was "<value of --oidc-issuer-url>#". For the same
                                        behavior using authentication config, set username.prefix="<value of issuer.url>#"
                                    (3) --oidc-username-prefix="<value>". For the same behavior using authentication config, set username.prefix="<value>"
                              properties:
                                claim:
                                  description: |-
                                    claim is the JWT claim to use.
                                    Mutually exclusive with expression.
                                  type: string
                                expression:
                                  description: |-
                                    expression represents the expression which will be evaluated by CEL.

                                    CEL expressions have access to the contents of the token claims, organized into CEL variable:
                                    - 'claims' is a map of claim names to claim values.
                                      For example, a variable named 'sub' can be accessed as 'claims.sub'.
                                      Nested claims can be accessed using dot notation, e.g. 'claims.foo.bar'.

                                    Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/

                                    Mutually exclusive with claim and prefix.
                                  type: string
                                prefix:
                                  description: |-
                                    prefix is prepended to claim's value to prevent clashes with existing names.
                                    prefix needs to be set if claim is set and can be the empty string.
                                    Mutually exclusive with expression.
                                  type: string
                              type: object
                          required:
                          - username
                          type: object
                        claimValidationRules:
                          description: claimValidationRules are rules that are applied
                            to validate token claims to authenticate users.
                          items:
                            description: ClaimValidationRule provides the configuration
                              for a single claim validation rule.
                            properties:
                              claim:
                                description: |-
                                  claim is the name of a required claim.
                                  Same as --oidc-required-claim flag.
                                  Only string claim keys are supported.
                                  Mutually exclusive with expression and message.
                                type: string
                              expression:
                                description: |-
                                  expression represents the expression which will be evaluated by CEL.
                                  Must produce a boolean.

                                  CEL expressions have access to the contents of the token claims, organized into CEL variable:
                                  - 'claims' is a map of claim names to claim values.
                                    For example, a variable named 'sub' can be accessed as 'claims.sub'.
                                    Nested claims can be accessed using dot notation, e.g. 'claims.foo.bar'.
                                  Must return true for the validation to pass.

                                  Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/

                                  Mutually exclusive with claim and requiredValue.
                                type: string
                              message:
                                description: |-
                                  message customizes the returned error message when expression returns false.
                                  message is a literal string.
                                  Mutually exclusive with claim and requiredValue.
                                type: string
                              requiredValue:
                                description: |-
                                  requiredValue is the value of a required claim.
                                  Same as --oidc-required-claim flag.
                                  Only string claim values are supported.
                                  If claim is set and requiredValue is not set, the claim must be present with a value set to the empty string.
                                  Mutually exclusive with expression and message.
                                type: string
                            type: object
                          type: array
                        issuer:
                          description: issuer contains the basic OIDC provider connection
                            options.
                          properties:
                            audienceMatchPolicy:
                              description: |-
                                audienceMatchPolicy defines how the "audiences" field is used to match the "aud" claim in the presented JWT.
                                Allowed values are:
                                1. "MatchAny" when multiple audiences are specified and
                                2. empty (or unset) or "MatchAny" when a single audience is specified.

                                - MatchAny: the "aud" claim in the presented JWT must match at least one of the entries in the "audiences" field.
                                For example, if "audiences" is ["foo", "bar"], the "aud" claim in the presented JWT must contain either "foo" or "bar" (and may contain both).

                                - "": The match policy can be empty (or unset) when a single audience is specified in the "audiences" field. The "aud" claim in the presented JWT must contain the single audience (and may contain others).

                                For more nuanced audience validation, use claimValidationRules.
                                  example: claimValidationRule[].expression: 'sets.equivalent(claims.aud, ["bar", "foo", "baz"])' to require an exact match.
                              type: string
                            audiences:
                              description: |-
                                audiences is the set of acceptable audiences the JWT must be issued to.
                                At least one of the entries must match the "aud" claim in presented JWTs.
                                Same value as the --oidc-client-id flag (though this field supports an array).
                                Required to be non-empty.
                              items:
                                type: string
                              type: array
                            certificateAuthority:
                              description: |-
                                certificateAuthority contains PEM-encoded certificate authority certificates
                                used to validate the connection when fetching discovery information.
                                If unset, the system verifier is used.
                                Same value as the content of the file referenced by the --oidc-ca-file flag.
                              type: string
                            discoveryURL:
                              description: |-
                                discoveryURL, if specified, overrides the URL used to fetch discovery
                                information instead of using "{url}/.well-known/openid-configuration".
                                The exact value specified is used, so "/.well-known/openid-configuration"
                                must be included in discoveryURL if needed.

                                The "issuer" field in the fetched discovery information must match the "issuer.url" field
                                in the AuthenticationConfiguration and will be used to validate the "iss" claim in the presented JWT.
                                This is for scenarios where the well-known and jwks endpoints are hosted at a different
                                location than the issuer (such as locally in the cluster).

                                Example:
                                A discovery url that is exposed using kubernetes service 'oidc' in namespace 'oidc-namespace'
                                and discovery information is available at '/.well-known/openid-configuration'.
                                discoveryURL: "https://oidc.oidc-namespace/.well-known/openid-configuration"
                                certificateAuthority is used to verify the TLS connection and the hostname on the leaf certificate
                                must be set to 'oidc.oidc-namespace'.

                                curl https://oidc.oidc-namespace/.well-known/openid-configuration (.discoveryURL field)
                                {
                                    issuer: "https://oidc.example.com" (.url field)
                                }

                                discoveryURL must be different from url.
                                Required to be unique across all JWT authenticators.
                                Note that egress selection configuration is not used for this network connection.
                              type: string
                            egressSelectorType:
                              description: |-
                                egressSelectorType is an indicator of which egress selection should be used for sending all traffic related
                                to this issuer (discovery, JWKS, distributed claims, etc).  If unspecified, no custom dialer is used.
                                When specified, the valid choices are "controlplane" and "cluster".  These correspond to the associated
                                values in the --egress-selector-config-file.

                                - controlplane: for traffic intended to go to the control plane.

                                - cluster: for traffic intended to go to the system being managed by Kubernetes.
                              type: string
                            url:
                              description: |-
                                url points to the issuer URL in a format https://url or https://url/path.
                                This must match the "iss" claim in the presented JWT, and the issuer returned from discovery.
                                Same value as the --oidc-issuer-url flag.
                                Discovery information is fetched from "{url}/.well-known/openid-configuration" unless overridden by discoveryURL.
                                Required to be unique across all JWT authenticators.
                                Note that egress selection configuration is not used for this network connection.
                              type: string
                          required:
                          - audiences
                          - url
                          type: object
                        userValidationRules:
                          description: |-
                            userValidationRules are rules that are applied to final user before completing authentication.
                            These allow invariants to be applied to incoming identities such as preventing the
                            use of the system: prefix that is commonly used by Kubernetes components.
                            The validation rules are logically ANDed together and must all return true for the validation to pass.
                          items:
                            description: UserValidationRule provides the configuration
                              for a single user info validation rule.
                            properties:
                              expression:
                                description: |-
                                  expression represents the expression which will be evaluated by CEL.
                                  Must return true for the validation to pass.

                                  CEL expressions have access to the contents of UserInfo, organized into CEL variable:
                                  - 'user' - authentication.k8s.io/v1, Kind=UserInfo object
                                     Refer to https://github.com/kubernetes/api/blob/release-1.28/authentication/v1/types.go#L105-L122 for the definition.
                                     API documentation: https://kubernetes.io/docs/reference/generated/kubernetes-api/v1.28/#userinfo-v1-authentication-k8s-io

                                  Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/
                                type: string
                              message:
                                description: |-
                                  message customizes the returned error message when rule returns false.
                                  message is a literal string.
                                type: string
                            required:
                            - expression
                            type: object
                          type: array
                      required:
                      - claimMappings
                      - issuer
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  requestHeader:
                    description: |-
                      requestHeader trusts further proxies to name the caller in the X-Remote-User, X-Remote-Uid, X-Remote-Group
                      and X-Remote-Extra- headers.
                    properties:
                      allowedNames:
                        description: allowedNames are the common names that those
                          certificates may have.
                        items:
                          maxLength: 253
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      clientCAs:
                        description: clientCAs are PEM bundles of the CAs that sign
                          the proxies' client certificates.
                        items:
                          description: SecretKeyRef names one key of a Secret in the
                            stack's namespace.
                          properties:
                            key:
                              description: key is the key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: name is the name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - allowedNames
                    - clientCAs
                    type: object
                  serviceAccounts:
                    description: serviceAccounts shapes service-account tokens.
                    properties:
                      audiences:
                        description: audiences are the audiences that the API server
                          answers to. The default is the issuers.
                        items:
                          maxLength: 2048
                          type: string
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      issuers:
                        description: |-
                          issuers are the accepted issuers; new tokens carry the first. When the first changes, the former issuers and
                          audiences stay accepted for rotation.overlap.
                          The default is https://kubernetes.default.svc.<clusterDomain>.
                        items:
                          maxLength: 2048
                          type: string
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      maxTokenExpiration:
                        description: maxTokenExpiration caps the life of a requested
                          token. It is at least 1h.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 24h
                          rule: duration(self) >= duration('0s')
                    type: object
                  tokenFile:
                    description: tokenFile holds static bearer tokens, as CSV lines
                      of token, user, UID and, optionally, "group1,group2".
                    properties:
                      key:
                        description: key is the key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: name is the name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  webhook:
                    description: webhook sends bearer tokens that nothing else accepts
                      to a TokenReview service.
                    properties:
                      cacheTTL:
                        description: cacheTTL is how long an answer is remembered.
                          The default is 2m.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 90s or 24h
                          rule: duration(self) >= duration('0s')
                      kubeconfig:
                        description: 'kubeconfig says how to reach the service. It
                          may hold inline data only: no file path, exec or auth provider.'
                        properties:
                          key:
                            description: key is the key within the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: name is the name of the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - kubeconfig
                    type: object
                type: object
              authorization:
                description: authorization says who may do what.
                properties:
                  modes:
                    description: |-
                      modes are asked in order, and the first to allow or deny decides. The default is Node, then RBAC.
                      The stack's own components and the admin kubeconfig work under every list.
                    items:
                      description: AuthorizationMode is one authorizer.
                      properties:
                        abac:
                          description: abac configures the type ABAC.
                          properties:
                            policies:
                              description: policies each allow some requests.
                              items:
                                description: ABACPolicy allows a user or a group either
                                  resources or a path. In every field, "*" matches
                                  all.
                                properties:
                                  apiGroup:
                                    description: apiGroup is the group of the resource;
                                      empty is the core group.
                                    type: string
                                  group:
                                    description: group is a group of the caller.
                                    type: string
                                  namespace:
                                    description: namespace is the namespace of the
                                      request; empty matches cluster-wide requests.
                                    type: string
                                  nonResourcePath:
                                    description: nonResourcePath is a path such as
                                      /version, or a prefix that ends in "*".
                                    type: string
                                  readonly:
                                    description: readonly limits the policy to get,
                                      list and watch.
                                    type: boolean
                                  resource:
                                    description: resource is the plural name of the
                                      resource.
                                    type: string
                                  user:
                                    description: user is the name of the caller.
                                    type: string
                                type: object
                              maxItems: 1024
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - policies
                          type: object
                        name:
                          description: |-
                            name tells authorizers apart in metrics, logs and status. A Webhook needs one. The others are named
                            by their type, in lower case.
                          maxLength: 253
                          type: string
                        type:
                          description: type is the kind of authorizer. Only Webhook
                            may appear more than once.
                          enum:
                          - Node
                          - RBAC
                          - ABAC
                          - Webhook
                          - AlwaysAllow
                          - AlwaysDeny
                          type: string
                        webhook:
                          description: webhook configures the type Webhook.
                          properties:
                            authorizedTTL:
                              description: authorizedTTL is how long an allowing answer
                                is remembered; 0s remembers none. The default is 5m.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as 90s or 24h
                                rule: duration(self) >= duration('0s')
                            failurePolicy:
                              description: |-
                                failurePolicy decides a request when the service does not answer: Deny (the default) refuses it, and
                                NoOpinion asks the next mode.
                              enum:
                              - Deny
                              - NoOpinion
                              type: string
                            kubeconfig:
                              description: 'kubeconfig says how to reach the service.
                                It may hold inline data only: no file path, exec or
                                auth provider.'
                              properties:
                                key:
                                  description: key is the key within the Secret.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                name:
                                  description: name is the name of the Secret.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            matchConditions:
                              description: matchConditions are CEL expressions over
                                `request`. The service is asked only when all are
                                true.
                              items:
                                properties:
                                  expression:
                                    description: |-
                                      expression represents the expression which will be evaluated by CEL. Must evaluate to bool.
                                      CEL expressions have access to the contents of the SubjectAccessReview in v1 version.
                                      If version specified by subjectAccessReviewVersion in the request variable is v1beta1,
                                      the contents would be converted to the v1 version before evaluating the CEL expression.

                                      - 'resourceAttributes' describes information for a resource access request and is unset for non-resource requests. e.g. has(request.resourceAttributes) && request.resourceAttributes.namespace == 'default'
                                      - 'nonResourceAttributes' describes information for a non-resource access request and is unset for resource requests. e.g. has(request.nonResourceAttributes) && request.nonResourceAttributes.path == '/healthz'.
                                      - 'user' is the user to test for. e.g. request.user == 'alice'
                                      - 'groups' is the groups to test for. e.g. ('group1' in request.groups)
                                      - 'extra' corresponds to the user.Info.GetExtra() method from the authenticator.
                                      - 'uid' is the information about the requesting user. e.g. request.uid == '1'

                                      Documentation on CEL: https://kubernetes.io/docs/reference/using-api/cel/
                                    type: string
                                required:
                                - expression
                                type: object
                              maxItems: 64
                              type: array
                              x-kubernetes-list-type: atomic
                            timeout:
                              description: timeout is how long to wait for an answer,
                                at most 30s. The default is 3s.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as 90s or 24h
                                rule: duration(self) >= duration('0s')
                            unauthorizedTTL:
                              description: unauthorizedTTL is how long any other answer
                                is remembered; 0s remembers none. The default is 30s.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as 90s or 24h
                                rule: duration(self) >= duration('0s')
                          required:
                          - kubeconfig
                          type: object
                      required:
                      - type
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              backup:
                description: backup says where the stack's backups go, and when they
                  are taken.
                properties:
                  destination:
                    description: destination is where backups are written.
                    properties:
                      credentials:
                        description: credentials are needed for a bucket.
                        properties:
                          name:
                            description: name is the name of the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      url:
                        description: |-
                          url is s3://BUCKET/PATH, with ?endpoint=URL and &region=NAME if need be, or volume://CLAIM/PATH for a
                          PersistentVolumeClaim in the stack's namespace.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - url
                    type: object
                  encryptionKey:
                    description: 'encryptionKey is a passphrase of at least 16 bytes.
                      Keep a copy outside the cluster: no backup opens without it.'
                    properties:
                      key:
                        description: key is the key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: name is the name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  keep:
                    description: keep is how many scheduled backups are kept. The
                      default is 7. Those taken on demand are never removed.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  schedule:
                    description: |-
                      schedule is a cron expression of five fields, such as "0 * * * *", in UTC unless it starts with CRON_TZ=zone.
                      Without it, backups are taken only on demand.
                    maxLength: 128
                    type: string
                required:
                - destination
                - encryptionKey
                type: object
              bootstrap:
                description: bootstrap are sets of objects that are kept applied inside
                  the stack, in order.
                items:
                  description: |-
                    Bootstrap is a set of objects that is kept applied inside a stack. Its source is a ConfigMap or a Secret in the
                    stack's namespace: each key is a file, and they are a kustomization if one is kustomization.yaml, and otherwise
                    plain manifests.
                  properties:
                    configMapName:
                      description: configMapName is the source, unless secretName
                        is.
                      maxLength: 253
                      type: string
                    force:
                      description: |-
                        force deletes an object and makes it anew when a change is to an immutable field, as in a Job. A Namespace, CRD,
                        claim or volume is replaced only if it has the annotation apistack.dev/force: enabled, which also works without this.
                      type: boolean
                    name:
                      description: name identifies the set, so that what it applied
                        can be found again.
                      maxLength: 63
                      minLength: 1
                      type: string
                    prune:
                      description: prune deletes objects that leave the set, and all
                        of them when the set leaves the spec. The default is true.
                      type: boolean
                    secretName:
                      description: secretName is the source, unless configMapName
                        is.
                      maxLength: 253
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              certificates:
                description: certificates shapes the certificates that the stack is
                  issued.
                properties:
                  ca:
                    description: |-
                      ca is a cluster CA of your own, root or intermediate, in place of a generated one. Any change to it is
                      a rotation with overlap. No two stacks may have the same.
                    properties:
                      secretName:
                        description: secretName is the name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
                  caValidity:
                    description: caValidity is the life of a new CA, at least 24h.
                      It is rotated after two thirds. The default is 87600h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  extraSANs:
                    description: extraSANs are further DNS names, wildcards and IP
                      addresses for the API server's certificate.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 128
                    type: array
                    x-kubernetes-list-type: atomic
                  keyAlgorithm:
                    description: |-
                      keyAlgorithm is the kind of every new key. The default is ECDSA-P256. After a change, leaves are issued again
                      at once; CAs and the service-account key follow at their next rotation.
                    enum:
                    - ECDSA-P256
                    - ECDSA-P384
                    - RSA-2048
                    - RSA-3072
                    - RSA-4096
                    type: string
                  serving:
                    description: serving are certificates of your own, which the API
                      server presents to clients that ask for their hostnames.
                    items:
                      description: ServingCertificate is a certificate that is chosen
                        by the server name which a client asks for.
                      properties:
                        hostnames:
                          description: hostnames are the DNS names and wildcards to
                            present it for. None may be an internal name of the stack.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        secretName:
                          description: secretName is the name of the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - hostnames
                      - secretName
                      type: object
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  validity:
                    description: validity is the life of a leaf certificate, at least
                      1h. It is renewed after two thirds. The default is 8760h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                type: object
              controllers:
                description: controllers tunes the controller manager.
                properties:
                  extraArgs:
                    description: |-
                      extraArgs are further flags, each as --name=value, such as --cloud-provider=external. Flags that a field or the
                      operator sets, and flags that name a path, are refused.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  resources:
                    description: resources are those of its container, where the default
                      is to request 10m of CPU and 64Mi of memory.
                    properties:
                      limits:
                        description: limits are the most that it may use.
                        properties:
                          cpu:
                            anyOf:
                            - type: integer
                            - type: string
                            description: cpu is in cores.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          ephemeral-storage:
                            anyOf:
                            - type: integer
                            - type: string
                            description: ephemeral-storage is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          memory:
                            anyOf:
                            - type: integer
                            - type: string
                            description: memory is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                        type: object
                      requests:
                        description: requests are reserved for the container.
                        properties:
                          cpu:
                            anyOf:
                            - type: integer
                            - type: string
                            description: cpu is in cores.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          ephemeral-storage:
                            anyOf:
                            - type: integer
                            - type: string
                            description: ephemeral-storage is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          memory:
                            anyOf:
                            - type: integer
                            - type: string
                            description: memory is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                        type: object
                    type: object
                type: object
              deletionPolicy:
                description: |-
                  deletionPolicy says what becomes of data and keys when the stack is deleted. Retain, the default, keeps them
                  for a new stack of the same name in the same namespace. Delete removes them.
                enum:
                - Retain
                - Delete
                type: string
              encryption:
                description: encryption says what is encrypted in etcd. By default,
                  Secrets are.
                properties:
                  resources:
                    description: |-
                      resources are plural names with their groups, as in secrets or widgets.example.com. The default is secrets,
                      and an empty list encrypts nothing. Adding or removing a resource rewrites its objects.
                    items:
                      maxLength: 317
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              expose:
                description: expose says how clients outside the management cluster
                  reach the stack.
                properties:
                  hostname:
                    description: |-
                      hostname is the stack's public name. Pointing DNS at it is yours to do. It belongs to the first stack that asks
                      for it. With via: Service it may be an IP address.
                    maxLength: 253
                    type: string
                  ingress:
                    description: 'ingress goes with via: Ingress.'
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: annotations are added to those that ask ingress-nginx,
                          HAProxy and OpenShift's router to pass TLS through.
                        maxProperties: 64
                        type: object
                      className:
                        description: className is the IngressClass. The default is
                          the cluster's.
                        maxLength: 253
                        type: string
                    type: object
                  port:
                    description: port is the one that clients dial. The default is
                      that of the gateway or the Service, and otherwise 443.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  service:
                    description: service shapes the stack's Service.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: annotations are put on the Service.
                        maxProperties: 64
                        type: object
                      loadBalancerSourceRanges:
                        description: loadBalancerSourceRanges are the CIDRs that a
                          load balancer admits.
                        items:
                          maxLength: 64
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      nodePort:
                        description: nodePort is chosen by the cluster unless it is
                          given.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      type:
                        description: type is ClusterIP, the default, NodePort or LoadBalancer.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                  tlsRoute:
                    description: 'tlsRoute is required with via: TLSRoute.'
                    properties:
                      parentRefs:
                        description: parentRefs are Gateways of the Gateway API, with
                          a listener in Passthrough mode.
                        items:
                          description: ParentRef names a Gateway of the Gateway API.
                          properties:
                            name:
                              description: name is that of the Gateway.
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              description: namespace is that of the Gateway. The default
                                is the stack's.
                              maxLength: 63
                              type: string
                            sectionName:
                              description: sectionName is one of its listeners.
                              maxLength: 253
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - parentRefs
                    type: object
                  via:
                    description: |-
                      via is what leads from hostname to the stack: Gateway, which is apistack's own; Ingress; TLSRoute; or Service,
                      for nothing but the Service. The default is Gateway for a Service of type ClusterIP, and otherwise Service.
                    enum:
                    - Gateway
                    - Ingress
                    - TLSRoute
                    - Service
                    type: string
                type: object
              featureGates:
                additionalProperties:
                  type: boolean
                description: featureGates turns Kubernetes feature gates on and off,
                  in the API server, the controller manager and the scheduler.
                maxProperties: 256
                type: object
              kubeconfigs:
                description: kubeconfigs are issued and renewed besides the admin's.
                items:
                  description: Kubeconfig is a further kubeconfig, for an identity
                    that has only what the stack's authorizers grant it.
                  properties:
                    address:
                      description: |-
                        address is Internal, the default, for the stack's Service, or External for status.endpoint. For a stack that is
                        not exposed, External is port 443 of the first of certificates.extraSANs that is neither a wildcard
                        nor one of the hostnames in certificates.serving.
                      enum:
                      - Internal
                      - External
                      type: string
                    format:
                      description: format is Kubeconfig, the default, for a kubeconfig
                        under the key "value", or ArgoCD for a cluster Secret.
                      enum:
                      - Kubeconfig
                      - ArgoCD
                      type: string
                    groups:
                      description: groups are its groups.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    secretName:
                      description: secretName is the Secret to write, in the stack's
                        namespace. One that is someone else's is never overwritten.
                      maxLength: 253
                      minLength: 1
                      type: string
                    user:
                      description: user is the name of the identity.
                      maxLength: 253
                      minLength: 1
                      type: string
                    validity:
                      description: validity is the life of its certificate, at least
                        1h. The default is certificates.validity.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 90s or 24h
                        rule: duration(self) >= duration('0s')
                  required:
                  - secretName
                  - user
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              network:
                description: network holds the address ranges and DNS domain inside
                  the stack, and what the stack may reach.
                properties:
                  allowedEgress:
                    description: |-
                      allowedEgress lists, as CIDRs, the private addresses that webhooks, APIServices and proxies made inside the
                      stack may reach. Public addresses are allowed, but for the management cluster's own.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  clusterDomain:
                    description: |-
                      clusterDomain is the DNS domain of the stack's Services. The default is that of restored or adopted data, or else
                      cluster.local. It cannot change.
                    maxLength: 253
                    type: string
                  nodePortRange:
                    description: nodePortRange is the range of ports for NodePort
                      Services. The default is 30000-32767.
                    maxLength: 16
                    type: string
                  podCIDRs:
                    description: |-
                      podCIDRs are the ranges from which each Node is given its pod addresses, at most one per IP family.
                      Without them, Nodes are given none.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 2
                    type: array
                    x-kubernetes-list-type: atomic
                  serviceCIDRs:
                    description: |-
                      serviceCIDRs are the ranges of Service addresses, at most one per IP family. The default is that of restored or
                      adopted data, or else 10.128.0.0/16, or fd00:10:128::/112 in mode Host on an IPv6 cluster. The first cannot change.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 2
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              patches:
                description: |-
                  patches change the stack's Deployments, StatefulSets, Services and disruption budgets, in order. They are part
                  of the revision, so one that keeps the servers from starting is rolled back.
                items:
                  description: Patch is a kustomize patch on the stack's children
                    in the management cluster.
                  properties:
                    patch:
                      description: patch is a strategic merge patch or a JSON patch,
                        as YAML or JSON.
                      maxLength: 16384
                      minLength: 1
                      type: string
                    target:
                      description: target selects the children. Without it, a strategic
                        merge patch goes by its own kind and name.
                      properties:
                        annotationSelector:
                          description: annotationSelector selects by annotations.
                          maxLength: 1024
                          type: string
                        group:
                          description: group is an API group, as a regular expression.
                          maxLength: 253
                          type: string
                        kind:
                          description: kind is a kind, as a regular expression.
                          maxLength: 253
                          type: string
                        labelSelector:
                          description: labelSelector selects by labels, such as app.kubernetes.io/component=apiserver.
                          maxLength: 1024
                          type: string
                        name:
                          description: name is a child's name, as a regular expression.
                          maxLength: 253
                          type: string
                        version:
                          description: version is an API version, as a regular expression.
                          maxLength: 63
                          type: string
                      type: object
                  required:
                  - patch
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              pod:
                description: pod places and sizes the stack's pods.
                properties:
                  imagePullSecrets:
                    description: imagePullSecrets name Secrets in the stack's namespace
                      with which to pull the image.
                    items:
                      description: |-
                        LocalObjectReference contains enough information to let you locate the
                        referenced object inside the same namespace.
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: nodeSelector limits all the stack's pods to nodes
                      with these labels.
                    maxProperties: 64
                    type: object
                  priorityClassName:
                    description: priorityClassName is the PriorityClass of all the
                      stack's pods.
                    maxLength: 253
                    type: string
                  resources:
                    description: |-
                      resources are those of the API server's container, where the default is to request 50m of CPU and 256Mi of
                      memory. In a DataStore they are etcd's, with 20m and 64Mi.
                    properties:
                      limits:
                        description: limits are the most that it may use.
                        properties:
                          cpu:
                            anyOf:
                            - type: integer
                            - type: string
                            description: cpu is in cores.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          ephemeral-storage:
                            anyOf:
                            - type: integer
                            - type: string
                            description: ephemeral-storage is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          memory:
                            anyOf:
                            - type: integer
                            - type: string
                            description: memory is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                        type: object
                      requests:
                        description: requests are reserved for the container.
                        properties:
                          cpu:
                            anyOf:
                            - type: integer
                            - type: string
                            description: cpu is in cores.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          ephemeral-storage:
                            anyOf:
                            - type: integer
                            - type: string
                            description: ephemeral-storage is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                          memory:
                            anyOf:
                            - type: integer
                            - type: string
                            description: memory is in bytes.
                            maxLength: 32
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a quantity such as 500m or 2Gi
                              rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                        type: object
                    type: object
                  tolerations:
                    description: tolerations let all the stack's pods onto tainted
                      nodes.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              replicas:
                default: 1
                description: |-
                  replicas is the number of API server pods. Zero stops the API server and the controllers and keeps the data.
                  No request wakes such a stack.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              restoreFrom:
                description: |-
                  restoreFrom fills a new stack from a backup. It never overwrites data. Afterwards it can be removed, and not
                  changed.
                properties:
                  backupName:
                    description: backupName is a StackBackup in the stack's namespace.
                    maxLength: 253
                    type: string
                  credentials:
                    description: credentials are needed for a bucket.
                    properties:
                      name:
                        description: name is the name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  encryptionKey:
                    description: encryptionKey is the one that the backup was written
                      with.
                    properties:
                      key:
                        description: key is the key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: name is the name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  identity:
                    description: |-
                      identity is Keep, the default, for a recovery: the stack has the CAs and keys of the backup, so earlier
                      kubeconfigs and tokens work. It is Fresh for a clone, which has its own.
                    enum:
                    - Keep
                    - Fresh
                    type: string
                  url:
                    description: url is that of the backup's file, as in a StackBackup's
                      status.
                    maxLength: 2048
                    type: string
                type: object
              rotation:
                description: rotation replaces CAs and keys without failing a request.
                properties:
                  ca:
                    description: ca rotates the cluster, front-proxy and etcd CAs.
                      A cluster CA of your own changes only with its Secret.
                    maxLength: 253
                    type: string
                  encryptionKey:
                    description: encryptionKey rotates the key that encrypts objects
                      in etcd, and rewrites them all.
                    maxLength: 253
                    type: string
                  overlap:
                    description: |-
                      overlap is how long a replaced CA, service-account key or issuer stays trusted. The default is 168h.
                      A change applies to rotations that are under way, so 0s ends them.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  serviceAccountKey:
                    description: serviceAccountKey rotates the key that signs service-account
                      tokens.
                    maxLength: 253
                    type: string
                type: object
              runtimeConfig:
                additionalProperties:
                  type: boolean
                description: |-
                  runtimeConfig turns APIs on and off. The keys are those of kube-apiserver's --runtime-config: api/all, api/ga,
                  api/beta, api/alpha, group/version and group/version/resource.
                maxProperties: 256
                type: object
              server:
                description: server tunes how requests are handled.
                properties:
                  aggregatorRouting:
                    description: |-
                      aggregatorRouting sends requests for webhooks and extension servers to a Service's endpoints instead of its
                      cluster IP. ExternalName Services do not work with it.
                    type: boolean
                  allowPrivileged:
                    description: allowPrivileged accepts pods with privileged containers.
                      The default is true.
                    type: boolean
                  corsAllowedOrigins:
                    description: corsAllowedOrigins are regular expressions for the
                      origins that browsers may call from.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  eventTTL:
                    description: eventTTL is how long Events are kept. The default
                      is 1h.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  extraArgs:
                    description: |-
                      extraArgs are further kube-apiserver flags, each as --name=value, in order. A flag is refused if a field or
                      the operator owns it, or if it names a file.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  goawayChance:
                    description: |-
                      goawayChance is the fraction of requests, from "0" to "0.02", after which an HTTP/2 client is asked to
                      reconnect. It spreads long-lived clients over replicas.
                    maxLength: 32
                    type: string
                  hstsDirectives:
                    description: hstsDirectives make up the Strict-Transport-Security
                      header, as in max-age=31536000.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: atomic
                  maxMutatingRequestsInFlight:
                    description: maxMutatingRequestsInFlight limits concurrent writes.
                      The default is 200.
                    format: int32
                    maximum: 100000
                    minimum: 0
                    type: integer
                  maxRequestsInFlight:
                    description: maxRequestsInFlight limits concurrent reads. The
                      default is 400.
                    format: int32
                    maximum: 100000
                    minimum: 0
                    type: integer
                  priorityAndFairness:
                    description: |-
                      priorityAndFairness shares the sum of the two in-flight limits among callers, and queues the excess.
                      If it is false, each limit is a plain cap. The default is true.
                    type: boolean
                  profiling:
                    description: profiling serves /debug/pprof to those who are authorized
                      for it.
                    type: boolean
                  requestTimeout:
                    description: requestTimeout ends a request that is not a watch
                      or a stream. The default is 60s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  shutdownDelay:
                    description: |-
                      shutdownDelay is how long a server that is being stopped goes on serving, so that a load balancer can follow.
                      The default is 5s, and the most is 4m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  tracing:
                    description: tracing sends OpenTelemetry traces to a collector.
                    properties:
                      endpoint:
                        description: endpoint is the host and port of the collector's
                          OTLP gRPC service. The connection has no TLS.
                        maxLength: 512
                        minLength: 1
                        type: string
                      samplingRatePerMillion:
                        description: samplingRatePerMillion is how many of a million
                          requests are traced.
                        format: int32
                        maximum: 1000000
                        minimum: 0
                        type: integer
                    required:
                    - endpoint
                    type: object
                type: object
              sleep:
                description: sleep stops the stack's servers while it is idle, and
                  starts them for the next client.
                properties:
                  afterIdle:
                    description: afterIdle is how long the stack must have had no
                      request and no open watch. It is at least 10s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  ignoreUsers:
                    description: |-
                      ignoreUsers do not keep the stack awake. Their connections still wake it, since who is calling is known only
                      to a running server.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  startAsleep:
                    description: startAsleep gives a new stack no servers until its
                      first client connects.
                    type: boolean
                required:
                - afterIdle
                type: object
              storage:
                description: |-
                  storage says where the stack's objects are kept. The default is a dedicated etcd. A change between dedicated
                  and dataStore, or of the DataStore, moves the data. Ephemeral data cannot move, and none can become ephemeral.
                properties:
                  dataStore:
                    description: dataStore is a range of keys in an etcd that stacks
                      share.
                    properties:
                      name:
                        description: name is the name of the DataStore.
                        maxLength: 253
                        minLength: 1
                        type: string
                      quota:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          quota is how much the stack's objects may take, in bytes. The default is 512Mi. At the quota, writes that grow
                          the data are refused; deletes still work, and nothing is removed.
                        maxLength: 32
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 500m or 2Gi
                          rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                    required:
                    - name
                    type: object
                  dedicated:
                    description: dedicated is an etcd of the stack's own, on persistent
                      volumes.
                    properties:
                      members:
                        description: 'members is the number of etcd members: 1, the
                          default, 3 or 5. It changes one member at a time.'
                        enum:
                        - 1
                        - 3
                        - 5
                        format: int32
                        type: integer
                      resources:
                        description: |-
                          resources are those of each member's container, where the default is to request 20m of CPU and 64Mi of memory.
                          A lone member takes a change when its pod is next replaced.
                        properties:
                          limits:
                            description: limits are the most that it may use.
                            properties:
                              cpu:
                                anyOf:
                                - type: integer
                                - type: string
                                description: cpu is in cores.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              ephemeral-storage:
                                anyOf:
                                - type: integer
                                - type: string
                                description: ephemeral-storage is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              memory:
                                anyOf:
                                - type: integer
                                - type: string
                                description: memory is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                            type: object
                          requests:
                            description: requests are reserved for the container.
                            properties:
                              cpu:
                                anyOf:
                                - type: integer
                                - type: string
                                description: cpu is in cores.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              ephemeral-storage:
                                anyOf:
                                - type: integer
                                - type: string
                                description: ephemeral-storage is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              memory:
                                anyOf:
                                - type: integer
                                - type: string
                                description: memory is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                            type: object
                        type: object
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          size is the size of each member's volume. The default is 4Gi. It can grow if the StorageClass allows that.
                          etcd may fill half of it, and at most 8Gi.
                        maxLength: 32
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a quantity such as 500m or 2Gi
                          rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                      storageClassName:
                        description: |-
                          storageClassName is the StorageClass of the volumes. The default is the cluster's. It cannot change once a
                          volume is bound.
                        maxLength: 253
                        type: string
                    type: object
                  ephemeral:
                    description: ephemeral is an etcd without a persistent volume.
                      When its pod goes, the stack starts again empty.
                    type: object
                type: object
              suspend:
                description: |-
                  suspend holds back every change to the stack, rotations too. Leaf certificates are still renewed, and
                  backups taken.
                type: boolean
              version:
                description: |-
                  version is the Kubernetes minor to serve, as "1.37" or v1.37. It moves up one minor at a time, and never down.
                  If it is empty, a new stack gets the newest minor and stays there.
                maxLength: 32
                type: string
              workloads:
                description: workloads says where the stack's pods run. By default,
                  they do not.
                properties:
                  host:
                    description: host goes with mode Host.
                    properties:
                      defaultResources:
                        description: defaultResources are given to each container
                          that names none.
                        properties:
                          limits:
                            description: limits are the most that it may use.
                            properties:
                              cpu:
                                anyOf:
                                - type: integer
                                - type: string
                                description: cpu is in cores.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              ephemeral-storage:
                                anyOf:
                                - type: integer
                                - type: string
                                description: ephemeral-storage is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              memory:
                                anyOf:
                                - type: integer
                                - type: string
                                description: memory is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                            type: object
                          requests:
                            description: requests are reserved for the container.
                            properties:
                              cpu:
                                anyOf:
                                - type: integer
                                - type: string
                                description: cpu is in cores.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              ephemeral-storage:
                                anyOf:
                                - type: integer
                                - type: string
                                description: ephemeral-storage is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                              memory:
                                anyOf:
                                - type: integer
                                - type: string
                                description: memory is in bytes.
                                maxLength: 32
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                                x-kubernetes-validations:
                                - message: must be a quantity such as 500m or 2Gi
                                  rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                            type: object
                        type: object
                      ingresses:
                        description: ingresses has the host serve the stack's Ingresses.
                        properties:
                          allowedAnnotations:
                            description: |-
                              allowedAnnotations are the keys of those that reach the host. List none that makes its controller run code, or
                              that names another of the host's objects.
                            items:
                              maxLength: 317
                              type: string
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          className:
                            description: className is the host's IngressClass for
                              all of them.
                            maxLength: 253
                            type: string
                          controllerNamespace:
                            description: controllerNamespace is where that class's
                              controller runs. Its pods may call the stack's.
                            maxLength: 63
                            type: string
                          domains:
                            description: domains hold every host that an Ingress may
                              name.
                            items:
                              maxLength: 253
                              type: string
                            maxItems: 32
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - className
                        - controllerNamespace
                        - domains
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: nodeSelector limits new pods to nodes with these
                          labels.
                        maxProperties: 64
                        type: object
                      podSecurity:
                        description: |-
                          podSecurity is the level that the host enforces on them: baseline, the default; restricted; or privileged, which
                          is root on the host's nodes, and needs the chart's hostMode.allowPrivileged.
                        enum:
                        - baseline
                        - restricted
                        - privileged
                        type: string
                      quota:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          x-kubernetes-int-or-string: true
                        description: |-
                          quota bounds them together, with the keys of a ResourceQuota's spec.hard. Unless it names them, there may be
                          100 pods, 50 services and 20 persistentvolumeclaims, other objects in proportion, and no services.nodeports
                          or services.loadbalancers.
                        maxProperties: 64
                        type: object
                      services:
                        description: services lets Services be reached by name from
                          the other side.
                        properties:
                          fromHost:
                            description: fromHost are Services in the stack's namespace.
                              Each has a name there, and appears in the stack as NAMESPACE/NAME.
                            items:
                              description: A ServiceMapping gives a Service a name
                                on the other side.
                              properties:
                                as:
                                  description: as is its name on the other side.
                                  maxLength: 127
                                  type: string
                                name:
                                  description: name is the Service's own.
                                  maxLength: 127
                                  type: string
                              required:
                              - as
                              - name
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          toHost:
                            description: toHost are Services in the stack. Each is
                              named NAMESPACE/NAME, and appears in the stack's namespace
                              as a name.
                            items:
                              description: A ServiceMapping gives a Service a name
                                on the other side.
                              properties:
                                as:
                                  description: as is its name on the other side.
                                  maxLength: 127
                                  type: string
                                name:
                                  description: name is the Service's own.
                                  maxLength: 127
                                  type: string
                              required:
                              - as
                              - name
                              type: object
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                        type: object
                      tolerations:
                        description: tolerations are those of every new pod. The pod's
                          own do not count on the host.
                        items:
                          description: |-
                            The pod this Toleration is attached to tolerates any taint that matches
                            the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: |-
                                Effect indicates the taint effect to match. Empty means match all taint effects.
                                When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: |-
                                Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: |-
                                Operator represents a key's relationship to the value.
                                Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                Exists is equivalent to wildcard for value, so that a pod can
                                tolerate all taints of a particular category.
                                Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                              type: string
                            tolerationSeconds:
                              description: |-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                it is not set, which means tolerate the taint forever (do not evict). Zero and
                                negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: |-
                                Value is the taint value the toleration matches to.
                                If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  mode:
                    description: |-
                      mode is None, the default, for an API without running pods; Nodes for machines that join the stack; or Host
                      for pods that run on the management cluster. A mode cannot be left while the stack has machines, or pods or volumes on the host.
                    enum:
                    - None
                    - Nodes
                    - Host
                    type: string
                  nodes:
                    description: nodes goes with mode Nodes.
                    properties:
                      coreDNS:
                        description: coreDNS answers for the names of Services.
                        properties:
                          enabled:
                            description: enabled is true by default.
                            type: boolean
                          image:
                            description: |-
                              image replaces the default one. If it has neither tag nor digest, it keeps the default's tag, and so goes on
                              following the stack's version.
                            maxLength: 512
                            type: string
                          replicas:
                            description: replicas is 2 by default.
                            format: int32
                            maximum: 100
                            minimum: 1
                            type: integer
                        type: object
                      kubeProxy:
                        description: kubeProxy makes Service addresses work on every
                          node.
                        properties:
                          enabled:
                            description: enabled is true by default.
                            type: boolean
                          extraArgs:
                            description: extraArgs are further flags, such as --proxy-mode=nftables.
                            items:
                              maxLength: 1024
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: atomic
                          image:
                            description: |-
                              image replaces the default one. If it has neither tag nor digest, it keeps the default's tag, and so goes on
                              following the stack's version.
                            maxLength: 512
                            type: string
                        type: object
                      renewAutomatically:
                        description: |-
                          renewAutomatically lets a rotation of the CA finish unattended. A privileged pod on each node, one node at a time,
                          renews and restarts the kubelet, and evicts the pods that have read the old CA. It has tunnelAgent's image.
                        type: boolean
                      scheduler:
                        description: scheduler tunes the scheduler, which runs beside
                          the controller manager.
                        properties:
                          extraArgs:
                            description: |-
                              extraArgs are further flags, each as --name=value, such as --cloud-provider=external. Flags that a field or the
                              operator sets, and flags that name a path, are refused.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 64
                            type: array
                            x-kubernetes-list-type: atomic
                          resources:
                            description: resources are those of its container, where
                              the default is to request 10m of CPU and 64Mi of memory.
                            properties:
                              limits:
                                description: limits are the most that it may use.
                                properties:
                                  cpu:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: cpu is in cores.
                                    maxLength: 32
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be a quantity such as 500m or
                                        2Gi
                                      rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                                  ephemeral-storage:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: ephemeral-storage is in bytes.
                                    maxLength: 32
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be a quantity such as 500m or
                                        2Gi
                                      rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                                  memory:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: memory is in bytes.
                                    maxLength: 32
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be a quantity such as 500m or
                                        2Gi
                                      rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                                type: object
                              requests:
                                description: requests are reserved for the container.
                                properties:
                                  cpu:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: cpu is in cores.
                                    maxLength: 32
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be a quantity such as 500m or
                                        2Gi
                                      rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                                  ephemeral-storage:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: ephemeral-storage is in bytes.
                                    maxLength: 32
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be a quantity such as 500m or
                                        2Gi
                                      rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                                  memory:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: memory is in bytes.
                                    maxLength: 32
                                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: must be a quantity such as 500m or
                                        2Gi
                                      rule: type(self) == int || !self.matches('[eE].*[.]|[eE].?[0-9]{3}')
                                type: object
                            type: object
                        type: object
                      tunnelAgent:
                        description: |-
                          tunnelAgent opens the tunnel through which the API server reaches nodes and pods. Its image is apistack's.
                          Without it, the API server dials them directly, and private ones must be in spec.network.allowedEgress.
                        properties:
                          enabled:
                            description: enabled is true by default.
                            type: boolean
                          image:
                            description: |-
                              image replaces the default one. If it has neither tag nor digest, it keeps the default's tag, and so goes on
                              following the stack's version.
                            maxLength: 512
                            type: string
                        type: object
                      verifyKubeletCertificates:
                        description: |-
                          verifyKubeletCertificates has kubelets ask the stack for their serving certificates, and the API server accept
                          no others. A node that joined without it must join again.
                        type: boolean
                    type: object
                type: object
            type: object
          status:
            default: {}
            description: status is the server that runs.
            properties:
              asleepSince:
                description: asleepSince is set while the stack sleeps because it
                  was idle.
                format: date-time
                type: string
              certificates:
                description: certificates are the stack's CAs and certificates.
                items:
                  description: CertificateStatus describes one certificate.
                  properties:
                    name:
                      description: name says what the certificate is for.
                      type: string
                    notAfter:
                      description: notAfter is when it expires.
                      format: date-time
                      type: string
                    renewAt:
                      description: renewAt is when it will be renewed or rotated.
                        It is absent for one that you supplied, or that has a successor.
                      format: date-time
                      type: string
                  required:
                  - name
                  - notAfter
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              chain:
                description: chain is what the running server reports at /apistack/v1/chain.
                properties:
                  authenticators:
                    description: authenticators are tried until one knows the caller.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  authorizers:
                    description: authorizers are asked until one allows or denies.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  mutatingAdmission:
                    description: mutatingAdmission are the plugins that may change
                      an object.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  revision:
                    description: revision is the configuration of the server that
                      reported this.
                    type: string
                  validatingAdmission:
                    description: validatingAdmission are the plugins that may then
                      refuse it.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              conditions:
                description: |-
                  conditions are Ready, Available, Reconciling and Stalled, and Bootstrapped and BackupFresh if the spec
                  asks for those.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endpoint:
                description: 'endpoint is the URL of the API server: its public one,
                  if it has one.'
                type: string
              gateway:
                description: gateway is what apistack's gateway does for the stack.
                properties:
                  hostnames:
                    description: hostnames are the TLS server names that it routes
                      to the stack.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  wakePort:
                    description: |-
                      wakePort is set if a connection wakes the stack. The stack's Service leads to this port of the gateway's pods
                      while the stack sleeps.
                    format: int32
                    type: integer
                type: object
              hostname:
                description: hostname is the one of spec.expose, once it is known
                  to be no other stack's.
                type: string
              image:
                description: image is the one that the stack's revision runs. It follows
                  the operator's, a few stacks at a time.
                type: string
              internalEndpoint:
                description: internalEndpoint is its URL in the management cluster.
                type: string
              kubeconfigSecretName:
                description: kubeconfigSecretName is the Secret that holds the admin
                  kubeconfig, under the key "value".
                type: string
              lastBackupAt:
                description: lastBackupAt is when the newest backup that still has
                  a StackBackup was finished.
                format: date-time
                type: string
              lastGoodRevision:
                description: lastGoodRevision names the newest configuration that
                  came up. A failed rollout returns to it.
                type: string
              lastHandledReconcileAt:
                description: lastHandledReconcileAt is the last value of the annotation
                  reconcile.apistack.dev/requestedAt that was acted on.
                type: string
              observedGeneration:
                default: -1
                description: observedGeneration is the generation of the spec that
                  this status describes, or -1 before the first.
                format: int64
                type: integer
              readyReplicas:
                description: readyReplicas is the number of API server pods that answer
                  requests.
                format: int32
                type: integer
              replicas:
                description: replicas is the number of API server pods.
                format: int32
                type: integer
              revision:
                description: revision names the configuration that is running or being
                  rolled out, and the Secret that holds it.
                type: string
              rotations:
                description: rotations are those that are under way.
                items:
                  description: RotationStatus says how far the replacement of one
                    key has come.
                  properties:
                    name:
                      description: name is cluster-ca, front-proxy-ca, etcd-ca, service-account-key,
                        service-account-issuer or encryption.
                      type: string
                    overlapEndsAt:
                      description: overlapEndsAt is when the old key stops being trusted.
                      format: date-time
                      type: string
                    step:
                      description: step is Distributing, Overlapping, Rewriting or
                        Retiring.
                      type: string
                    waitingFor:
                      description: |-
                        waitingFor names the first few nodes that still need the old key, and what to do on each. The key outlasts its
                        overlap until none does.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  - step
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              selector:
                description: selector is the label selector of the API server pods.
                type: string
              storage:
                description: storage says where the stack's objects are, and how much
                  room they take.
                properties:
                  alarms:
                    description: 'alarms are those that etcd has raised: NOSPACE or
                      CORRUPT.'
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  dataID:
                    description: |-
                      dataID is the identity of the objects, which is stored with them and follows them through a move. If they are lost,
                      giving it as the annotation apistack.dev/accept-data-loss lets the stack go on with whatever etcd holds.
                    type: string
                  dataStore:
                    description: dataStore is the DataStore that holds them, if one
                      does.
                    type: string
                  members:
                    description: members is the number of members.
                    format: int32
                    type: integer
                  movingTo:
                    description: 'movingTo is set during a move: "dedicated", or "dataStore/"
                      and a name.'
                    type: string
                  quota:
                    anyOf:
                    - type: integer
                    - type: string
                    description: quota is the size at which writes are refused. An
                      etcd that the operator runs keeps its last tenth for deletions.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  range:
                    description: range is the identity of the stack's keys in that
                      DataStore.
                    type: string
                  readyMembers:
                    description: readyMembers is the number of members that vote and
                      answer.
                    format: int32
                    type: integer
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: size is the size of the database. It is updated when
                      it has changed by a tenth, and by 4Mi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                type: object
              upgrade:
                description: upgrade is set while the stack does not yet run what
                  the operator would give a new one.
                properties:
                  image:
                    description: image is the operator's.
                    type: string
                  phase:
                    description: phase is Pending, InProgress or Failed. No further
                      stack starts while one has Failed.
                    type: string
                required:
                - image
                - phase
                type: object
              version:
                description: version is the Kubernetes minor of the last good revision.
                type: string
              warnings:
                description: warnings tell of what is legal but surprising.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              workloadNamespace:
                description: workloadNamespace is the namespace of the management
                  cluster in which the pods of mode Host run.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
